name: adapted
description: finetuned, adapted to 10 labelled frames.
terms: ''
weaknesses: []
classes:
- name: water
  color: [0, 0, 0]
  mask_colors: []
- name: buoy
  color: [255, 128, 0]
  mask_colors: []
- name: float
  color: [242, 24, 63]
  mask_colors: []
object_classes: [float]
groupings: {}
scoring_size: null
input_size: [64, 96]
architecture:
  encoder: timm
  pretrained: random/test_efficientnet
  revision: main
  drop_path: 0.1
  wavelet: true
  bands: stage_specific
  depth_stages: [1, 2]
  alpha_init: 0.1
  two_stage: true
  head_width: 8
  folded_heads: true
  pyramid_heads: false
  extensions: [1]
  heads: [depth]
prior: learned
depth_model:
  pretrained: depth-anything/Depth-Anything-V2-Small-hf
  size: [518, 686]
format_version: 3
calibration:
  error_weights: [7.25522, -6.56828, 0.84626, -11.95735, -0.30221]
  descriptor: trunk
  unfamiliar_above: 0.9404
  int8_cost: null
  int7_cost: null
scores:
  validation:
    mIoU-2: 87.16
    IoU: {water: 97.22, float: 77.1}
    frames: 2
training:
  recipe:
    method: adapt
    start_from: a
    adapter_scale: 1.0
    teacher: null
    ood_margin: null
    seed: 0
    data:
      credit: ''
      size: [64, 96]
      validation_share: 0.15
      unlabelled_size: null
      rare_class_power: 0.0
      absent: []
      unlabelled_share: 0.1
      unlabelled_held_out: 0.0
    augmentation:
      crop_sizes: []
      zoom: [0.75, 1.6]
      color: 0.6
      stretch: 0.3
      rotate: 0.5
      water: 0.3
      dim: 0.0
      grey: 0.0
      paste: 0.0
      paste_classes: []
      prior_noise: 0.0
    loss: {auxiliary: 0.4, dice: 0.0, depth: 0.5, replay: 4.0, stride: 1}
    schedule: {steps: 150, batch_size: 8, warmup_steps: 1500, learning_rate: 0.003, trunk_learning_rate: 6.0e-05,
      frozen_blocks: 0, heads_only: false, weight_decay: 0.05, second_moment_decay: 0.999, clip_norm: null, average: 0.0,
      validations: 10, checkpoint_every_s: 60.0, precision: auto, compile: false}
  images: {training: 10, validation: 2}
  fingerprint: ab97af648aee2691
  base: {hash: 6c60377a122c0146, credit: ''}
  model_labelled: false
files: {weights.safetensors: 02c89c3286846eea0c04b233f80c21b9f9bccf59a4f773c5a149687d8863872e, calibration.safetensors: 6ed510807c9039b0b05ed71812abd592e6cd10eeb2b22254f339ba1b20a02d66}
