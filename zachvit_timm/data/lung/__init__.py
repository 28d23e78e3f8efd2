"""Lung-ultrasound exams: manifests, regions, layouts and ShuffleStrides augmentation."""
