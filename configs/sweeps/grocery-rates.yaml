# The first half of the study in docs/results.md: each head's rate, chosen without the test images.
# For gap, add: --normalizer gap --optimizer.head-lr-factor 30 100 300 1000
recipe: grocery
dataset.holdout: 0.25
normalizer: [isqrt, mln, legendre, chebyshev, cascade, pcm]
optimizer.head_lr_factor: [10, 30, 100]
seeds: [0]
