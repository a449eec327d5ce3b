"""A case gets a warning for what only the back end reads, and none for what is right."""

import pytest

NET = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, SETTING}
inputs: {x: [16, 32]}
params: {w: [16, 32]}
layers:
  y: {op: Add, args: [x, w], strategy: [[2, 4], [2, 4]]}
"""
PLAIN = NET.replace(", SETTING", "")


def test_a_mesh_for_each_operand_is_applied_as_written(judge):
    sharding = "mesh: [{a: 2, b: 4}, {c: 2, d: 4}], layout: [[a, b], [c, d]]"
    result = judge(PLAIN.replace("strategy: [[2, 4], [2, 4]]", sharding))
    assert (result.outcome, result.warnings) == ("passed", ())
    assert result.plans[0].strategies["y"] == ((2, 4), (2, 4))


def test_an_ignored_layout_is_named_by_the_slices_of_its_own_meshes(judge):
    sharding = "mesh: [{a: 2, b: 4}, {a: 8, b: 1}], layout: [[a, b], [a, b]]"
    text = PLAIN.replace("strategy: [[2, 4], [2, 4]]", sharding)
    (warning,) = judge(text.replace("semi_auto_parallel", "data_parallel")).warnings
    assert "the strategy [[2, 4], [8, 1]] of `y` was not applied" in warning.message


@pytest.mark.parametrize(
    "setting",
    [
        "comm_fusion: {openstate: false}",
        "comm_fusion: {allreduce: {mode: index, config: [1, 2]}}",
        "all_reduce_fusion_config: [1, 2]",
        "communi_parallel_mode: no_group_parallel",
    ],
)
def test_a_parallel_setting_of_the_back_end_is_a_warning(judge, setting):
    result = judge(NET.replace("SETTING", setting))
    (warning,) = result.warnings
    assert result.outcome == "passed"
    assert warning.message.startswith(f"`{setting.partition(':')[0]}` has no effect")
    assert "back end" in warning.message
    assert warning.place.line == 2


def test_only_the_back_ends_switches_that_are_on_are_warnings(judge):
    switches = (
        "computation_communication_fusion_level: 3, enable_communication_fusion: false, "
        "allreduce_and_biasadd_swap: true"
    )
    (warning,) = judge(f"{PLAIN}speed_up: {{{switches}}}").warnings
    assert warning.message.startswith("`computation_communication_fusion_level` has no effect")


def test_the_fusion_group_of_a_repeated_parameter_is_one_warning(judge):
    (warning,) = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: [4, 8]}
        cells:
          block:
            inputs: [x]
            params: {w: {shape: [8, 8], comm_fusion: 2}}
            layers: {y: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]]}}
        layers: {blocks: {cell: block, args: [x], repeat: 3}}
    """).warnings
    assert warning.message.startswith("the `comm_fusion` of `w` has no effect")
    assert "before fusion" in warning.message
    assert warning.place.line == 7


def test_the_fusion_attribute_of_a_collective_is_a_warning(judge):
    result = judge("""
        parallel: {parallel_mode: data_parallel, device_num: 2}
        inputs: {x: [4]}
        layers: {y: {op: AllReduce, args: [x], prim_attrs: {fusion: 2}, repeat: 2}}
        """)
    (warning,) = result.warnings
    assert warning.message.startswith("`fusion` has no effect on what this case checks")
