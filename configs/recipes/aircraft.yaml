# FGVC-Aircraft at fast-MPN-COV's resolution and stride. Its accuracy has not been measured.
data: aircraft
backbone: resnet50.tv_in1k
image_size: 448
epochs: 100
batch_size: 32
lr: 1e-4
model:
  last_stride: 1
augment:
  crop_area: 0.35   # a smaller crop often misses the part that tells two classes apart
