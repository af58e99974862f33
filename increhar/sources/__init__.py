"""Video files, cameras and the estimation of poses from their images."""
