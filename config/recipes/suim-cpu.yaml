# SUIM's classes, and a network and schedule that a CPU can train. The other SUIM recipes extend this one.
model:
  name: suim-cpu
  description: GeoCueFormer on DINOv2-small with LoRA adapters, for SUIM's eight classes.
  terms: >-
    Apache-2.0, as is DINOv2 (Meta AI). No terms were found for the SUIM and RUIE images that it learnt from;
    ask their authors before commercial use.
  classes:  # Drawn in Okabe and Ito's colour-blind-safe palette.
    - {name: water, color: [0, 114, 178], mask_colors: [[0, 0, 0]]}
    - {name: diver, color: [213, 94, 0], mask_colors: [[0, 0, 255]]}
    - {name: plant, color: [0, 158, 115], mask_colors: [[0, 255, 0]]}
    - {name: wreck, color: [86, 180, 233], mask_colors: [[0, 255, 255]]}
    - {name: robot, color: [255, 255, 255], mask_colors: [[255, 0, 0]]}
    - {name: reef, color: [204, 121, 167], mask_colors: [[255, 0, 255]]}
    - {name: fish, color: [240, 228, 66], mask_colors: [[255, 255, 0]]}
    - {name: sea floor, color: [230, 159, 0], mask_colors: [[255, 255, 255]]}
  groupings:
    mIoU-6: [0, 1, 0, 2, 3, 4, 5, 0]  # The paper's score: plant and sea floor count as background.
  scoring_size: [480, 640]
  input_size: [288, 384]
  prior: attenuation
  architecture:
    encoder: dinov2
    pretrained: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    adapter_rank: 16
    drop_path: 0
    head_width: 48
    folded_heads: true

data:
  credit: >-
    SUIM train_val (Islam et al., IROS 2020), labelled by its authors' team.
    Unlabelled frames: RUIE (Dalian University of Technology).
  rare_class_power: 0.5
  absent: [diver, wreck, robot]
  unlabelled_share: 0.07
  unlabelled_held_out: 0.34

augmentation:
  crop_sizes: [[224, 288]]
  zoom: [0.9, 1.8]
  color: 0.6
  stretch: 0.3
  rotate: 0.3
  water: 0.25
  paste: 0.3
  paste_classes: [diver, robot, fish]
  prior_noise: 0.4

loss:
  dice: 0.5

schedule:
  steps: 4400
  batch_size: 8
  warmup_steps: 150
  learning_rate: 2e-3
  trunk_learning_rate: 2e-4
  frozen_blocks: 4
  weight_decay: 0.05
  clip_norm: 2
  average: 0.2
  validations: 5
