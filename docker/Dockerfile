# torch brings its own CUDA libraries, so the smallest CUDA image will do.
FROM nvidia/cuda:13.0.1-base-ubuntu24.04

COPY . /opt/gcp-train
RUN PIP_NO_CACHE_DIR=1 /opt/gcp-train/scripts/install && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/gcp-train/.venv/bin:$PATH

# With your own id here, what the container writes to a mounted folder belongs to you.
ARG USER_ID=1000
RUN useradd --create-home --no-log-init --non-unique --uid "$USER_ID" trainer \
    && install -d -o trainer /work /home/trainer/.cache
ENV HOME=/home/trainer
USER $USER_ID
WORKDIR /work
CMD ["gcp-train", "--help"]
