"""Constants that stored detectors depend on. Changing one requires a new registry format."""

SAMPLES_PER_SECOND = 20
SAMPLES_PER_STEP = 2  # input samples per network output
STEPS_PER_SECOND = SAMPLES_PER_SECOND // SAMPLES_PER_STEP
STAGE_COUNT = 3  # the first, middle and last third of a class. Output 0 is "no activity", and the stages follow
LOOKAHEAD_STEPS = 5  # steps by which the output for events lags its input
MATCH_INTERVAL_STEPS = 5  # between the windows that the encoder matches

DILATIONS = (1, 2, 4, 8)  # of the detector's convolutions
TCN_STATE_STEPS = 2 * sum(DILATIONS)
NORMALISER_HISTORY_SAMPLES = 40  # for the size and the orientation
HISTORY_SAMPLES = NORMALISER_HISTORY_SAMPLES + SAMPLES_PER_STEP  # earlier samples that each step depends on
# The first pose of a track is repeated this often before it, which fills the normaliser's history and the cache.
WARM_UP_SAMPLES = HISTORY_SAMPLES + TCN_STATE_STEPS * SAMPLES_PER_STEP
