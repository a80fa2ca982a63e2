name: suim-fast
description: GeoCueFormer on MobileNetV3, distilled from suim, for SUIM's eight classes. It never downloads.
terms: Apache-2.0, as are the MobileNetV3 weights that it started from (timm's, trained on ImageNet) and its teacher's
  DINOv2 (Meta AI). Of the images that it learnt from, Aquarium's are CC BY 4.0 and RoboSub's are MIT; no terms
  were found for SUIM, EUVP, UODD and RUIE; part of EUVP and its teacher's depth pairs appear to be photos from
  ImageNet and UIEB, which are for research. Ask their authors before commercial use.
weaknesses: ['Rarely finds plants, and confuses reef with sea floor.', Knows only scenes like those it learnt from;
    elsewhere its uncertainty can be too low., 'Misses objects a few pixels across: its logits are 80x56.']
classes:
- name: water
  color: [0, 114, 178]
  mask_colors:
  - [0, 0, 0]
- name: diver
  color: [213, 94, 0]
  mask_colors:
  - [0, 0, 255]
- name: plant
  color: [0, 158, 115]
  mask_colors:
  - [0, 255, 0]
- name: wreck
  color: [86, 180, 233]
  mask_colors:
  - [0, 255, 255]
- name: robot
  color: [255, 255, 255]
  mask_colors:
  - [255, 0, 0]
- name: reef
  color: [204, 121, 167]
  mask_colors:
  - [255, 0, 255]
- name: fish
  color: [240, 228, 66]
  mask_colors:
  - [255, 255, 0]
- name: sea floor
  color: [230, 159, 0]
  mask_colors:
  - [255, 255, 255]
object_classes: [diver, wreck, robot, fish]
groupings:
  mIoU-6: [0, 1, 0, 2, 3, 4, 5, 0]
scoring_size: [480, 640]
input_size: [224, 320]
architecture:
  encoder: timm
  pretrained: timm/mobilenetv3_large_100.ra_in1k
  revision: main
  drop_path: 0.0
  wavelet: true
  bands: stage_specific
  depth_stages: [1, 2]
  alpha_init: 0.1
  two_stage: true
  head_width: 32
  folded_heads: true
  pyramid_heads: true
  extensions: []
  heads: [depth, features]
prior: learned
depth_model:
  pretrained: depth-anything/Depth-Anything-V2-Small-hf
  size: [518, 686]
format_version: 3
calibration:
  error_weights: [0.98798, -0.19527, 0.12295, -0.98533, 1.33037]
  descriptor: trunk
  unfamiliar_above: 0.5551
  int8_cost: null
  int7_cost: null
scores:
  validation:
    mIoU-8: 65.7
    mIoU-6: 75.65
    IoU: {water: 84.42, diver: 79.55, plant: 11.24, wreck: 78.67, robot: 77.78, reef: 71.35, fish: 67.66, sea floor: 54.9}
    frames: 140
  SUIM TEST:
    mIoU-8: 65.73
    mIoU-6: 74.59
    IoU: {water: 89.76, diver: 79.54, plant: 10.56, wreck: 70.03, robot: 72.79, reef: 65.99, fish: 72.17, sea floor: 65.02}
    frames: 110
    precision: fp32
    calibration_error: 0.0199
    auroc: 0.8476
training:
  recipe:
    method: train
    start_from: null
    adapter_scale: 1.0
    teacher:
      model: suim
      weight: 2.0
      temperature: 2.0
      features: 2.0
      blend: 0.1
      size: [288, 384]
      mirrored_size: null
    ood_margin: 0.075
    seed: 0
    data:
      credit: 'SUIM train_val (Islam et al., IROS 2020), labelled by its authors'' team. Unlabelled frames, whose
        possible classes are model-labelled: EUVP (Islam, Xia and Sattar), UODD (github.com/LehiChiang/Underwater-object-detection-dataset),
        Aquarium (Roboflow), RoboSub Transdec (github.com/beaverauv/robosub_transdec_dataset) and RUIE (Dalian University
        of Technology). Depth pairs, estimated by DPT and MiDaS: github.com/MBadran2000/Depth-Aware-U-shape-Transformer
        and github.com/CompVis/taming-transformers.'
      size: [480, 640]
      validation_share: 0.1
      unlabelled_size: [336, 448]
      rare_class_power: 0.5
      absent: []
      unlabelled_share: 0.5
      unlabelled_held_out: 0.0
    augmentation:
      crop_sizes:
      - [192, 256]
      zoom: [1.0, 1.6]
      color: 0.6
      stretch: 0.3
      rotate: 0.3
      water: 0.3
      dim: 0.05
      grey: 0.03
      paste: 0.2
      paste_classes: [diver, robot, fish]
      prior_noise: 0.25
    loss: {auxiliary: 0.4, dice: 0.5, depth: 0.5, replay: 4.0, stride: 2}
    schedule: {steps: 7700, batch_size: 16, warmup_steps: 200, learning_rate: 0.002, trunk_learning_rate: 0.0008,
      frozen_blocks: 3, heads_only: false, weight_decay: 0.05, second_moment_decay: 0.99, clip_norm: 2.0, average: 0.1,
      validations: 12, precision: auto, compile: false}
  images: {training: 1260, validation: 140, unlabelled: 3767}
  fingerprint: 8a52c08d8530198a
files: {weights.safetensors: 2436dc4b08234424fcfec116f3e7dabe04cd0e1af84b41f32c9bd3936a45006d, calibration.safetensors: 6bcf38d20e3fa88aefafa97dc2a50ce365bbc9a71e38c2583f679209f783c364}
