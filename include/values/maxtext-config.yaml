# The recipe passes the model, the steps and the precision as arguments.
base_config: base.yml
hardware: gpu
dataset_type: synthetic
max_target_length: 8192
per_device_batch_size: 2
attention: cudnn_flash_te
remat_policy: full
# Shard within a node, replicate across nodes.
ici_fsdp_parallelism: -1
dcn_data_parallelism: -1
enable_checkpointing: false
profiler: xplane
