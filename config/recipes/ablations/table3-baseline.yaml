# Table 3: SegFormer alone; also Table 4's baseline. Each table's best row is paper-suim itself.
extends: ../paper-suim.yaml
model:
  name: table3-baseline
  prior: none
  architecture: {wavelet: false, two_stage: false}
