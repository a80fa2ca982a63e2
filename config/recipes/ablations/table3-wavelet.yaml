# Table 3: + wavelet.
extends: ../paper-suim.yaml
model:
  name: table3-wavelet
  prior: none
  architecture: {depth_stages: [], two_stage: false}
