# Stanford Cars as the polynomial-log paper states it. What it leaves open is marked "assumed".
data: cars
backbone: resnet50.tv_in1k   # the weight tag is assumed
image_size: 256
epochs: 100
batch_size: 32
lr: 1e-4
model:
  channels: 256
  last_stride: 2             # assumed
  freeze_batch_norm: false   # assumed
optimizer:
  name: adamw
  weight_decay: 1e-4         # that biases and norm scales are exempt is assumed
  head_lr_factor: 1          # the paper gives one rate
schedule:
  warmup: 0                  # assumed: it names only the cosine decay
augment:                     # it names each of these, but no strength
  crop_area: 0.08            # assumed
  flip: true
  operations: 2              # assumed
  magnitude: 9               # assumed
  mixup: 0.2                 # assumed
  cutmix: 1.0                # assumed
  label_smoothing: 0         # assumed
  validation_crop: 0.875     # assumed
numerics:
  precision: auto            # assumed
