# Table 6: alpha starts at 0.01.
extends: ../paper-suim.yaml
model:
  name: table6-alpha-0.01
  prior: depth_anything
  architecture: {alpha_init: 0.01}
