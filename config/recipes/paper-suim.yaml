# The paper's SUIM experiment: six classes, MiT-B0, Depth Anything V2 Small and 160,000 steps. It needs a GPU.
# MiT-B0's weights, and so this model's, are for non-commercial use only.
model:
  name: paper-suim
  description: GeoCueFormer as published, for SUIM with plant and sea floor counted as background.
  terms: Non-commercial use only, under NVIDIA's licence for the MiT-B0 weights.
  classes:
    - {name: background, color: [0, 114, 178], mask_colors: [[0, 0, 0], [0, 255, 0], [255, 255, 255]]}
    - {name: diver, color: [213, 94, 0], mask_colors: [[0, 0, 255]]}
    - {name: wreck, color: [86, 180, 233], mask_colors: [[0, 255, 255]]}
    - {name: robot, color: [255, 255, 255], mask_colors: [[255, 0, 0]]}
    - {name: reef, color: [204, 121, 167], mask_colors: [[255, 0, 255]]}
    - {name: fish, color: [240, 228, 66], mask_colors: [[255, 255, 0]]}
  scoring_size: [480, 640]
  input_size: [480, 640]
  prior: depth_anything
  architecture:
    encoder: mit
    pretrained: nvidia/mit-b0

data:
  credit: SUIM train_val (Islam et al., IROS 2020), labelled by its authors' team.
  validation_share: 0.05  # The paper holds none out; calibrating the uncertainty needs some.

augmentation:
  zoom: [0.5, 2.0]
  color: 0.5

loss:
  auxiliary: 0.4

schedule:
  steps: 160000
  batch_size: 8
  warmup_steps: 1500
  learning_rate: 6e-5
  trunk_learning_rate: 6e-5
  weight_decay: 0.01
