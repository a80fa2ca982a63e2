# A small network on MobileNetV3, distilled from DINOv2-large. It needs a GPU, and trains its teacher first.
#   geocue train suim-lite --data SUIM --unlabelled FRAMES --depth PAIRS
extends: suim.yaml
model:
  name: suim-lite
  description: GeoCueFormer on MobileNetV3, distilled from DINOv2-large, for SUIM's eight classes. It never downloads.
  weaknesses:
    - "Confuses plants and sea floor with reef."
    - "Knows only scenes like those it learnt from; elsewhere its uncertainty can be too low."
    - "Misses objects a few pixels across: its logits are 88x64."
  input_size: [256, 352]
  architecture:
    encoder: timm
    pretrained: timm/mobilenetv3_large_100.ra_in1k
    revision: main
    head_width: 32
data:
  unlabelled_share: 0.69
augmentation:
  crop_sizes: [[224, 320]]
schedule:
  batch_size: 96
  trunk_learning_rate: 1.2e-3
