# Table 3: + wavelet + two-stage decoder.
extends: ../paper-suim.yaml
model:
  name: table3-wavelet-two-stage
  prior: none
  architecture: {depth_stages: []}
