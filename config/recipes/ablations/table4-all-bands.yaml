# Table 4: all four bands at every stage.
extends: ../paper-suim.yaml
model:
  name: table4-all-bands
  prior: depth_anything
  architecture: {bands: all}
