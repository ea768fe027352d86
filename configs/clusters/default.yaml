# Copy this file to ~/.config/gcp-train/clusters/default.yaml and fill in what your cluster needs.
# An empty field is left to SLURM, unless its comment says otherwise.

partition:
report_partition:    # for the report job, which has no GPU; by default the same partition
account:
qos:
constraint:
time:                # H:MM:SS, D-HH:MM:SS or minutes; by default the partition's limit, up to a day
gpu_type:            # as in --gres=gpu:TYPE:N
gpus_per_node:       # by default, what sinfo reports
cpus_per_rank:       # by default, one GPU's share of a node, up to 12
memory_gb_per_rank:
setup: []            # shell lines to run first, such as "module load cuda"
data_root: data      # holds the recipes' data: imagenet, cub, aircraft and cars
stage_to:            # a node-local folder, such as $TMPDIR, to copy prepared data to

container:
  image:             # run inside this image
  runtime: apptainer # or pyxis
  mounts: []         # folders to mount besides the data, the results and stage_to
