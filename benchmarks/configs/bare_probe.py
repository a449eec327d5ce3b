"""The least that makes MindFormers compile one rank without hardware, as a yardstick.

    bare_probe.py CONFIG DEVICES LAYERS

It takes the virtual devices from shardcase, and none of its patches for speed. It reads no plan:
it ends when it has exported the final graph of rank 0.
"""

import os
import sys

config_file, device_num, layers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
os.environ["GLOG_v"] = "3"  # noqa: SIM112


def main():
    import mindspore as ms
    import numpy as np
    from mindspore.nn.utils import no_init_parameters

    from shardcase.engine.virtual import devices, launch
    from shardcase.engine.virtual.patches.allocation import parameters_left_empty

    devices.attach()
    launch.launch_as(0, device_num)

    from mindformers import BaseTrainer, Trainer, build_context
    from mindformers.tools.register import MindFormerConfig

    def zeros(trainer, default_args=None):
        columns = trainer.config.train_dataset.input_columns
        batch = trainer.config.runner_config.batch_size
        row = (np.zeros(config.model.model_config.seq_length, np.int32),) * len(columns)
        return ms.dataset.GeneratorDataset([row] * 4 * batch, columns).batch(batch)

    def compile_and_exit(executor, net, *args, **kwargs):
        with parameters_left_empty(net):
            phase, _ = compile_cell(executor, net, *args, **kwargs)
        executor._graph_executor.get_func_graph_proto(phase, "mind_ir", False)
        os._exit(0)

    executor = type(devices.executor())
    compile_cell, executor.compile = executor.compile, compile_and_exit
    BaseTrainer.create_train_dataset = zeros
    config = MindFormerConfig(config_file)
    config.model.model_config.update(num_hidden_layers=layers, offset=0)
    del config.context.ascend_config.parallel_speed_up_json_path  # the wheel lacks the file
    build_context(config)
    with no_init_parameters():
        Trainer(config).train()
    sys.exit("MindFormers compiled nothing")


main()
