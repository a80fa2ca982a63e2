# Table 3: + wavelet + depth.
extends: ../paper-suim.yaml
model:
  name: table3-wavelet-depth
  prior: depth_anything
  architecture: {two_stage: false}
