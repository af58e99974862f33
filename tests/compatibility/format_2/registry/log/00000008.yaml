checksum: 54d1121971242de18edaad0c5e82f96421ad8f7726ce72b66e7fc33fd1f26aaf
format: 2
version: 8
parent: 5
created: "2027-01-10T08:17:17+00:00"
action: "rollback"
content: {
    "change": {
      "classes": [],
      "removed": [
        "kick"
      ],
      "experts": [
        0
      ],
      "restored": 6,
      "scores": {
        "overall": {
          "clips": 16,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        },
        "taught": [],
        "old_before": {
          "clips": 16,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        },
        "old_after": {
          "clips": 16,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        }
      },
      "seed": null,
      "device": null,
      "libraries": {
        "python": "3.14.8",
        "increhar": "0.1.0",
        "torch": "2.16.0",
        "numpy": "2.6.0",
        "scikit-learn": "1.10.0",
        "safetensors": "0.8.0"
      }
    },
    "model": {
      "recipe": {
        "normalise": "clip",
        "timing": "resample",
        "frames": 32,
        "long_gap": 0.1,
        "arc_length": 0.8,
        "hands": "own-scale",
        "network": "compact",
        "channels": [
          16,
          32
        ],
        "strides": [
          2,
          2
        ],
        "first_kernel": 5,
        "kernel": 3,
        "parts_from": 40,
        "width": 1.0,
        "widen_from": 5000,
        "dropout": 0.0,
        "encoder": "st-gcn",
        "gru_layers": 1,
        "gru_units": 64,
        "decoder": "fixed-states",
        "cluster_model": "mixture",
        "clusters": 2,
        "variance_floor": 0.001,
        "classifier": "majority",
        "routing": "arbiter",
        "ridge": 2.0,
        "sure_lead": 0.7,
        "borderline_inside": 0.2,
        "borderline_outside": 0.5,
        "early_exit_scale": 0.3,
        "distance_weight": 3.0,
        "stillness_weight": 5.0,
        "jitter": 0.04,
        "background_weight": 8.0,
        "mirror_below": 0.88,
        "mirror_odds": 2.7,
        "mirror_floor": 0.05,
        "tempo_deviation": 0.35,
        "detector_width": 32,
        "detector_effort": 3.0,
        "event_cost": 8.0,
        "event_bias": 1.0,
        "detector_mirror_share": 0.25,
        "event_mirror_cost": 0.5,
        "event_trim": 0.7,
        "event_weights": [
          -0.8,
          0.7,
          0.5,
          0.7,
          1.0
        ],
        "event_odds_ranges": [
          -4.0,
          4.0,
          -6.0,
          4.0
        ],
        "event_floor": 0.001,
        "optimiser": "adamw",
        "schedule": "one-cycle",
        "batch": 32,
        "learning_rate": 0.01,
        "gru_learning_rate": 0.003,
        "expert_learning_rate": 0.006,
        "weight_decay": 0.1,
        "label_smoothing": 0.2,
        "sketch": 1.0,
        "encoder_steps": 400,
        "encoder_epochs": 0.0,
        "expert_steps": 120,
        "expert_epochs": 0.0,
        "expert_start": "latest",
        "balance": "classes",
        "other_share": 0.3,
        "new_place_share": 0.2,
        "clips_per_class": 100,
        "held_out_share": 0.2,
        "crop": 0.15,
        "warp": 0.1,
        "amplitude": 0.3,
        "turn": 35.0,
        "tilt": 9.0,
        "shear": 0.2,
        "stretch": 0.25,
        "shift": 0.2,
        "bone_length": 0.1,
        "joint_offset": 0.06,
        "joint_jitter": 0.06,
        "flat_distortion": 1.5,
        "noise": 0.05,
        "shear_chance": 1.0,
        "flip_chance": 0.0,
        "mirror_chance": 0.0,
        "joint_mask_chance": 0.0,
        "axis_mask_chance": 0.0,
        "noise_chance": 0.0,
        "blur_chance": 0.0,
        "pretrain_epochs": 100.0,
        "queue": 32768,
        "momentum": 0.99,
        "temperature": 0.07
      },
      "spec": "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
      "layout": "kinect-v1, 3D",
      "classes": [
        {
          "name": "(background)",
          "cluster": 0,
          "clips": 38,
          "held_out": 8,
          "index": "3a13d4fa2b1be5d5d44bc57214a23ddea429975c511633a3ab6ea45cfd4ab499",
          "shards": [
            "c7947a8765221ab7ce40afc96d9848fa6db258838b48adf47455176f160ac9ac"
          ],
          "frames": [
            22.0,
            36.0
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "bow",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "8c298aee77e4d5249677acdf2a2c9dd040992302d4f7a02b1a0512e898d8164d",
          "shards": [
            "d3ab00b01c96e12b3452621eea9db41dc927ea8d7fc6745bb8066004cb007e9f"
          ],
          "frames": [
            21.4,
            37.6
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "clap",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "969b4af448aa8d65114921c3a942d43f26c86757353c8ce8d6eaa3afd0c6b331",
          "shards": [
            "c7b8fe106ed05fd68e7a1dcaaa73eb02043e98d6fdaf35048942cf3fb95d2c1e"
          ],
          "frames": [
            23.0,
            36.6
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "drop",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "fe4cae2395bd4aeb858e88bf35312433b6eadf5b6e45e731fb6a8820f4df3bf2",
          "shards": [
            "b58dd94d248f39e236e6599a22f6c3d5b5ba607b59269e308e6d580624948c79"
          ],
          "frames": [
            10.0,
            10.0
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "sink",
          "cluster": 0,
          "clips": 10,
          "held_out": 2,
          "index": "977d18924d41e799cd5ab2cdcea9fe269e1bb65f790a499316b3362771e26a55",
          "shards": [
            "9949aa033f78403f7e23ab6da8d059ada3aa26c6ec4e6cc4c88bb2f68845f0bb"
          ],
          "frames": [
            60.0,
            60.0
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "stretch",
          "cluster": 1,
          "clips": 20,
          "held_out": 4,
          "index": "d3faac7a13d44de8663494d1e2414afe92694060df439e7aa3cc0723d2970a10",
          "shards": [
            "392880560121141ee49be9bff19ea0814e1f579404d4282cffd81f215591529c"
          ],
          "frames": [
            1.0,
            1.0
          ],
          "fps": null,
          "people": 1,
          "either_side": false
        },
        {
          "name": "wave",
          "cluster": 1,
          "clips": 10,
          "held_out": 2,
          "index": "f3059ce812fdddfc65125d0c88e71f7e3c84a20111f9adbeb8ff9f0830966248",
          "shards": [
            "6886c0761527808ca21f9aad74fad574e0726c19c66290b9a8a6111c4fb90588"
          ],
          "frames": [
            23.0,
            36.7
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        },
        {
          "name": "yawn",
          "cluster": 1,
          "clips": 10,
          "held_out": 2,
          "index": "960021085684458b3266c89750738e1fa35efb526359aada9e5246d12cf95541",
          "shards": [
            "9444b2d82a979c41a7bdd857942e16e668b400d982d4e611de4267a34389366b"
          ],
          "frames": [
            21.0,
            34.8
          ],
          "fps": 15.0,
          "people": 1,
          "either_side": false
        }
      ],
      "encoder": "a6a11820f5c2e4d0f220abb5ac4266bc9f9097de696ec351076457b94b8ca9b5",
      "clusters": "305e8af17a8c8df3f9b98069b50a18255c5f4b2967bd022db25cd9aeb1789d29",
      "cluster_count": 2,
      "experts": {
        "0": {
          "version": 5,
          "weights": "c8133ffedd18fc15f59c51f02e169d23acf9cf326635cf28950a584d459c061e",
          "classes": [
            "(background)",
            "bow",
            "clap",
            "drop",
            "sink"
          ]
        },
        "1": {
          "version": 4,
          "weights": "4fa783e587139fd0c2083c06f37a726d7660f242e9668d5b4a8f584cbe67e1e9",
          "classes": [
            "stretch",
            "wave",
            "yawn"
          ]
        }
      },
      "arbiter": "1bb4fe47ca36b1b9c6839f9c88b6432a22f6a69076da85b1adb8f80b9b6b97eb",
      "open_set": "3e22ce2180b923bb0efa214eb0d707c730090a69507320a46dd4cff12c578660",
      "detector": "97109f1d31ca9e9f8abee5438822f30387e09573bc815dc84a264a8149b34db8",
      "gaps": {
        "frames": 795,
        "index": "89178bd60f9f6ce547f420734a24c8033f45757c240c862d4fe269e69c445a14",
        "shards": [
          "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460",
          "67836bc74b562603922473ea384b3be626d6007ef74cac55d4660e3ec2e5882e"
        ]
      },
      "answers": "c161d6f12618c27bb2801cc5d4aeb7cb1b5dba13d58a4732921a6c450facfd52",
      "retired": "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
      "place": 0,
      "thresholds": {
        "wave": 0.3
      }
    }
  }
blobs: [
    "1bb4fe47ca36b1b9c6839f9c88b6432a22f6a69076da85b1adb8f80b9b6b97eb",
    "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
    "305e8af17a8c8df3f9b98069b50a18255c5f4b2967bd022db25cd9aeb1789d29",
    "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
    "392880560121141ee49be9bff19ea0814e1f579404d4282cffd81f215591529c",
    "3a13d4fa2b1be5d5d44bc57214a23ddea429975c511633a3ab6ea45cfd4ab499",
    "3e22ce2180b923bb0efa214eb0d707c730090a69507320a46dd4cff12c578660",
    "4fa783e587139fd0c2083c06f37a726d7660f242e9668d5b4a8f584cbe67e1e9",
    "67836bc74b562603922473ea384b3be626d6007ef74cac55d4660e3ec2e5882e",
    "6886c0761527808ca21f9aad74fad574e0726c19c66290b9a8a6111c4fb90588",
    "89178bd60f9f6ce547f420734a24c8033f45757c240c862d4fe269e69c445a14",
    "8c298aee77e4d5249677acdf2a2c9dd040992302d4f7a02b1a0512e898d8164d",
    "9444b2d82a979c41a7bdd857942e16e668b400d982d4e611de4267a34389366b",
    "960021085684458b3266c89750738e1fa35efb526359aada9e5246d12cf95541",
    "969b4af448aa8d65114921c3a942d43f26c86757353c8ce8d6eaa3afd0c6b331",
    "97109f1d31ca9e9f8abee5438822f30387e09573bc815dc84a264a8149b34db8",
    "977d18924d41e799cd5ab2cdcea9fe269e1bb65f790a499316b3362771e26a55",
    "9949aa033f78403f7e23ab6da8d059ada3aa26c6ec4e6cc4c88bb2f68845f0bb",
    "a6a11820f5c2e4d0f220abb5ac4266bc9f9097de696ec351076457b94b8ca9b5",
    "b58dd94d248f39e236e6599a22f6c3d5b5ba607b59269e308e6d580624948c79",
    "c161d6f12618c27bb2801cc5d4aeb7cb1b5dba13d58a4732921a6c450facfd52",
    "c7947a8765221ab7ce40afc96d9848fa6db258838b48adf47455176f160ac9ac",
    "c7b8fe106ed05fd68e7a1dcaaa73eb02043e98d6fdaf35048942cf3fb95d2c1e",
    "c8133ffedd18fc15f59c51f02e169d23acf9cf326635cf28950a584d459c061e",
    "d3ab00b01c96e12b3452621eea9db41dc927ea8d7fc6745bb8066004cb007e9f",
    "d3faac7a13d44de8663494d1e2414afe92694060df439e7aa3cc0723d2970a10",
    "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460",
    "f3059ce812fdddfc65125d0c88e71f7e3c84a20111f9adbeb8ff9f0830966248",
    "fe4cae2395bd4aeb858e88bf35312433b6eadf5b6e45e731fb6a8820f4df3bf2"
  ]
