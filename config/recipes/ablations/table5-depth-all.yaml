# Table 5: the depth gate at every stage.
extends: ../paper-suim.yaml
model:
  name: table5-depth-all
  prior: depth_anything
  architecture: {depth_stages: [1, 2, 3, 4]}
