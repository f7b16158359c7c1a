"""MindSpore's module paths that have no file in msir.

MindSpore spreads a package's names over many modules, and programs import from those as often as
from the package. msir's files are divided differently, so `alias` serves each of these paths as a
view of the packages above it. A real module of the same path takes precedence.
"""

_SUBMODULES = {
    "": "device_manager graph run_check utils",
    "boost": "base boost boost_cell_wrapper",
    "common": """generator hook_handle jit_config lazy_inline mutable no_inline
        recompute sparse_tensor symbol dynamic_shape""",
    "common.dynamic_shape": "enable_dynamic",
    "communication": "_comm_helper",
    "dataset": "callback core engine",
    "dataset.audio": "transforms utils",
    "dataset.engine": """cache_client datasets datasets_audio datasets_standard_format datasets_text
        datasets_user_defined datasets_vision iterators samplers""",
    "dataset.text": "transforms utils",
    "dataset.transforms": "c_transforms py_transforms transforms",
    "dataset.vision": "c_transforms py_transforms transforms utils",
    "device_context.ascend": "device op_debug op_precision op_tuning",
    "device_context.cpu": "device op_tuning",
    "device_context.gpu": "device op_precision op_tuning",
    "experimental.optim": """adadelta adagrad adam adamax adamw asgd nadam optimizer radam rmsprop
        rprop sgd""",
    "graph": "api dynamic_shape jit_config lazy_inline mutable no_inline symbol",
    "hal": "device event memory stream",
    "mindrecord": "filereader filewriter",
    "mint.distributed": "distributed",
    "mint.nn": "layer",
    "mint.nn.layer": "activation basic conv normalization padding pooling",
    "mint.optim": "adam adamw sgd",
    "nn.grad": "cell_grad",
    "nn.layer": "channel_shuffle dense timedistributed",
    "nn.optim": """adadelta adafactor adamax asgd ftrl lars lazyadam proximal_ada_grad rprop""",
    "nn.probability.distribution": """bernoulli categorical distribution gumbel normal uniform""",
    "nn.utils": "init",
    "numpy": "array_creations array_ops dtypes logic_ops math_ops",
    "ops": "auto_generate deprecated op_info_register",
    "ops.auto_generate": "gen_ops_def gen_ops_prim",
    "ops.composite": "base clip_ops math_ops multitype_ops",
    "ops.function": """array_func clip_func debug_func fft_func grad image_func linalg_func math_func
        nn_func other_func parameter_func random_func sparse_func spectral_func vmap_func""",
    "ops.function.grad": "grad_func",
    "ops.operations": """_grad_ops _inner_ops _sequence_ops array_ops comm_ops control_ops custom_ops
        debug_ops image_ops inner_ops linalg_ops manually_defined math_ops nn_ops other_ops
        random_ops sparse_ops spectral_ops""",
    "ops.operations.manually_defined": "ops_def",
    "parallel": """_ps_context algo_parameter_config checkpoint_transform shard
        transform_safetensors""",
    "profiler": "common experimental_config mstx profiler profiling schedule",
    "profiler.common": "constant",
    "run_check": "run_check",
    "runtime": "device event executor memory stream",
    "train": "data_sink dataset_helper train_thor",
    "train.callback": """_backup_and_restore _callback _early_stop _history _lambda_callback
        _loss_monitor _lr_scheduler_callback _reduce_lr_on_plateau _summary_collector
        _on_request_exit _time_monitor""",
    "train.metrics": """accuracy auc bleu_score confusion_matrix cosine_similarity dice error fbeta
        loss metric perplexity precision recall roc topk""",
    "train.summary": "summary_record",
    "train.train_thor": "convert_utils",
    "utils": "dlpack",
}
SUBMODULES = {
    f"mindspore.{package}".rstrip("."): names.split() for package, names in _SUBMODULES.items()
}
"""The views in each package, by the package's full name."""

RENAMED = {
    "mindspore.multiprocessing": "multiprocessing",
    "mindspore.ops.function.nn_func": "msir.nn._attention_functions",
    "mindspore.runtime": "msir.hal.runtime",
    "mindspore.dataset.core.config": "msir.dataset.config",
}
"""The modules that have another path here."""

_BORROWED = {
    "common": """common._grad_function._Function default_generator get_rng_state initial_seed
        manual_seed set_rng_state""",
    "common.api": "common._executor._function_forbid_reuse common._executor._pynative_executor",
    "dataset": """context dataset.config.ErrorSamplesMode dataset.config.get_num_parallel_workers
        dataset.config.get_seed dataset.config.set_seed""",
    "nn": "nn.utils.no_init_parameters",
    "nn.layer.basic": """nn.ClipByNorm nn.Norm nn.Pad nn.Tril nn.Triu nn.Unfold
        nn.Upsample""",
    "nn.cell": "Parameter Tensor context",
    "ops": "Tensor",
    "ops.function": """ops.get_grad ops.grad ops.jacfwd ops.jacrev ops.jvp ops.value_and_grad ops.vjp
        ops.vmap""",
    "ops.function.nn_func": """ops.function._image._interploate_ext_make_tuple
        ops.function._image._interpolate_ext_scale_factor_convert_size""",
    "ops.operations": "ops.identity",
    "train": "build_searched_strategy load_distributed_checkpoint merge_sliced_parameter",
    "train.model": "ParallelMode context nn",
    "train.serialization": """Parameter Tensor build_searched_strategy context
        load_distributed_checkpoint merge_sliced_parameter""",
}
BORROWED = {f"mindspore.{module}": names.split() for module, names in _BORROWED.items()}
"""Names that MindSpore also has in these modules, each by its path in msir."""
