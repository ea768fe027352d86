# The paper's Table 4: top-1 on the fine-grained data sets.
out: runs/paper
recipe: [paper-cub, paper-aircraft, paper-cars]
backbone: [resnet50.tv_in1k, tf_efficientnetv2_m.in21k_ft_in1k]   # the weight tags are assumed
normalizer: [mln, mpn, isqrt, mta, mpa, taylor, pade, legendre, laguerre, chebyshev]
seeds: [0, 1, 2]   # assumed
gpus: 1            # its batch of 32 fits one
max_concurrent: 16
