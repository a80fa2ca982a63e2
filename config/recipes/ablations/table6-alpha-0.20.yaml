# Table 6: alpha starts at 0.20.
extends: ../paper-suim.yaml
model:
  name: table6-alpha-0.20
  prior: depth_anything
  architecture: {alpha_init: 0.20}
