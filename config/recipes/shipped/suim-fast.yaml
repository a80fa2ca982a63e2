# The settings of the shipped `suim-fast`, for two CPU cores: ImageNet's MobileNetV3, distilled from the shipped `suim`.
#   torchrun --nproc-per-node=2 -m geocue_core train shipped/suim-fast --data SUIM --unlabelled FRAMES
extends: ../suim-lite.yaml
ood_margin: 0.075  # tuned on validation data and on litter photos
model:
  name: suim-fast
  description: GeoCueFormer on MobileNetV3, distilled from suim, for SUIM's eight classes. It never downloads.
  terms: >-
    Apache-2.0, as are the MobileNetV3 weights that it started from (timm's, trained on ImageNet) and its teacher's
    DINOv2 (Meta AI). Of the images that it learnt from, Aquarium's are CC BY 4.0 and RoboSub's are MIT; no terms were
    found for SUIM, EUVP, UODD and RUIE; part of EUVP and its teacher's depth pairs appear to be photos from ImageNet
    and UIEB, which are for research. Ask their authors before commercial use.
  weaknesses:
    - "Rarely finds plants, and confuses reef with sea floor."
    - "Knows only scenes like those it learnt from; elsewhere its uncertainty can be too low."
    - "Misses objects a few pixels across: its logits are 80x56."
  input_size: [224, 320]
teacher:
  model: suim
  weight: 2
  size: [288, 384]
  mirrored_size: null
  blend: 0.1
data:
  unlabelled_share: 0.5
augmentation:
  crop_sizes: [[192, 256]]
  zoom: [1.0, 1.6]
  water: 0.3
  dim: 0.05
  grey: 0.03
schedule:
  steps: 7700  # In the shipped run, the learning rate followed a schedule of 11,000 steps until step 7,220.
  batch_size: 16
  warmup_steps: 200
  trunk_learning_rate: 8e-4
  frozen_blocks: 3
  average: 0.1
  validations: 12
  compile: false
