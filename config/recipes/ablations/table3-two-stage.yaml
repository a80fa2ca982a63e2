# Table 3: + two-stage decoder.
extends: ../paper-suim.yaml
model:
  name: table3-two-stage
  prior: none
  architecture: {wavelet: false}
