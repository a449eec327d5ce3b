"""What we patch so that the user's own code runs on the virtual devices."""

from shardcase.engine.virtual.patches.targets import Target

# For operators outside a compile.
GET_SETTING = Target("context:_Context.get_param", 2)
SET_SETTING = Target("context:_Context.set_param", 3)
SET_DEVICE_CONTEXT = Target("device_manager:MSContext", kind=type)
SET_DEVICE_SETTINGS = Target("device_manager:DeviceManagerConf", kind=type)
RUN_GRAPH = Target("nn.cell:Cell.compile_and_run", 1)
RUN_JIT = Target("common.api:_JitExecutor.__call__", 1)
NEW_PRIMITIVE = Target("ops.primitive:PrimitiveWithInfer.__init__", 2)
EVALUATE_PYTHON = Target("_extends.parse:eval_script", 2)

# For a process that msrun seems to have started.
COLLECTIVE_MANAGERS = (
    Target("communication._comm_helper:CollectiveManager"),
    Target("device_manager:CollectiveManager", may_be_absent=True),
    Target("context:CollectiveManager", may_be_absent=True),
)
BIND_CORES = Target("runtime:set_cpu_affinity", 1)
JOIN_CLUSTER = Target("communication.management:init_cluster", 0)
QUEUED_BATCHES = Target("dataset.engine.datasets:TransferDataset.get_mbuf_queue_size", 1)
KERNEL_SETTINGS = (  # only the Ascend plugin has these classes
    Target("device_context.ascend.op_debug:AscendOpDebugConf", may_be_absent=True),
    Target("device_context.ascend.op_precision:AscendOpPrecisionConf", may_be_absent=True),
    Target("device_context.ascend.op_tuning:AscendOpTuningConf", may_be_absent=True),
)
NEW_MORPH = Target("ops:Morph.__init__", 4)
SCOPE_NAME = Target("_extends.parse:get_scope_name", 1)
