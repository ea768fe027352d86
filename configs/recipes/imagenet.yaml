# ImageNet-1k on 8 GPUs, at 128 images each. Its accuracy has not been measured.
data: imagenet
backbone: resnet50.tv_in1k   # 76.1% as it comes; timm's default weights already score 80.4%
image_size: 256
epochs: 100
batch_size: 1024
# The paper's 1e-4 at batch 32, times √(1024 / 32): the square-root rule for Adam.
lr: 5.7e-4
optimizer:
  head_lr_factor: 10   # the heads' own factors were chosen for short runs at 1e-4
