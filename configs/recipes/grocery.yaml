# The study in docs/results.md: the Grocery Store photographs, at a size that two cores can train.
data: grocery
backbone: resnet18.a1_in1k
image_size: 128
epochs: 4
batch_size: 32
lr: 1e-4
