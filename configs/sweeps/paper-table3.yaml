# The paper's Table 3: training time. It shares its runs, and so its folder, with Tables 4 and 5.
out: runs/paper
recipe: [paper-cub, paper-imagenet]
backbone: [resnet50.tv_in1k, tf_efficientnetv2_m.in21k_ft_in1k]   # the weight tags are assumed
normalizer: [mln, mpn, isqrt, mta, mpa, taylor, pade, legendre, laguerre, chebyshev]
seeds: [0, 1, 2]   # assumed
gpus: 1            # its batch of 32 fits one
max_concurrent: 16
