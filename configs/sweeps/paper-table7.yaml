# The paper's Table 7: top-1 on ImageNet by degree.
out: runs/paper
recipe: paper-imagenet
backbone: tf_efficientnetv2_m.in21k_ft_in1k   # the weight tag is assumed
normalizer: [taylor, pade, legendre, laguerre, chebyshev]
degree: [6, 8, 10]
seeds: [0, 1, 2]   # assumed
gpus: 1            # its batch of 32 fits one
max_concurrent: 16
