# ImageNet-1k from random weights, in fast-MPN-COV's setting. Its accuracy has not been measured.
data: imagenet
normalizer: isqrt
backbone: resnet50
image_size: 224
epochs: 65
batch_size: 160
lr: 0.1
model:
  pretrained: false
  last_stride: 1
optimizer:
  name: sgd
  weight_decay: 1e-4
  head_lr_factor: 1
schedule:
  warmup: 0.02   # with the cosine decay, in place of its steps at epochs 30, 45 and 60
augment:         # crop and flip only
  operations: 0
  mixup: 0
  cutmix: 0
