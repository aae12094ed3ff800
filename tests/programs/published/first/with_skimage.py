"""Image losses and filters, through scikit-image as it is published."""

import numpy as np
from skimage import color, filters, metrics, restoration, transform

from programs.published import case

TARGET = np.random.default_rng(0).uniform(0.2, 0.8, (9, 9))
KEYPOINTS = np.array([[0.0, 0.0], [1.0, 0.2], [0.3, 1.1], [1.2, 1.3]])


def picture(rng):
    return (rng.uniform(0.2, 0.8, (9, 9)),)


@case(args=picture)
def skimage_structural_similarity(image):
    return metrics.structural_similarity(image, TARGET, data_range=1.0)


@case(args=lambda rng: (rng.uniform(0.2, 0.8, (3, 3, 3)),))
def skimage_rgb_to_lab(image):
    return np.mean(color.rgb2lab(image) ** 2)


@case(args=picture)
def skimage_edges_after_blur(image):
    return np.sum(filters.sobel(filters.gaussian(image, sigma=1.0)))


@case(args=picture)
def skimage_deconvolution(image):
    sharp = restoration.richardson_lucy(image, np.ones((3, 3)) / 9, num_iter=3, clip=False)
    return np.sum((sharp - TARGET) ** 2)


@case(args=lambda rng: (rng.uniform(0.3, 1.2, 4),))
def skimage_similarity_registration(p):
    move = transform.SimilarityTransform(scale=p[0], rotation=p[1], translation=p[2:])
    return np.sum((move(KEYPOINTS) - KEYPOINTS[::-1]) ** 2)
