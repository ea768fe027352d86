# What `gcp-train demo` trains: small enough for two cores, and with nothing to download.
backbone: resnet10t
image_size: 64
epochs: 6
lr: 1e-3
model:
  pretrained: false
  channels: 32
augment:
  crop_area: 0.5
