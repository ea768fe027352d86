# The second half of the study in docs/results.md: every head with its defaults, on the test images.
recipe: grocery
normalizer: [gap, isqrt, mln, legendre, chebyshev, cascade, pcm, bwcm, lcm]
seeds: [0, 1, 2]
