import sys

import tensorflow as tf

gpus = tf.config.list_physical_devices("GPU")
sys.exit(0 if gpus else "Num GPUs Available: 0")
