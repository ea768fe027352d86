name: gcp-train

x-image: &image
  image: gcp-train
  pull_policy: never
  init: true

# Docker would create a missing folder as root, and the container could not write to it.
x-folder: &folder
  type: bind
  bind:
    create_host_path: false

services:
  train:
    <<: *image
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        USER_ID: ${USER_ID:-1000}
    # For loader workers and NCCL; the default is 64 MB.
    shm_size: 16gb
    # Time to finish the step and save.
    stop_grace_period: 2m
    volumes:
      - {<<: *folder, source: "${DATA:-../data}", target: /work/data}
      - {<<: *folder, source: "${RUNS:-../runs}", target: /work/runs}
      - weights:/home/trainer/.cache
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  tensorboard:
    <<: *image
    # All of the container's interfaces, of which the host publishes one on its loopback.
    command: [tensorboard, --logdir, runs, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:6006:6006
    volumes:
      - {<<: *folder, source: "${RUNS:-../runs}", target: /work/runs, read_only: true}

volumes:
  weights:
