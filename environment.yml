# What scripts/install otherwise takes from the system, for users without root:
#   conda env create -p ./.conda -f environment.yml
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gxx
  - make
  - pkg-config
  - libjpeg-turbo
  - libopencv=4.*=headless*
  # Of numba's threading layers, only this one lets two loaders run at once.
  - tbb
