checksum: 2f368a04813a9df28ce46733547b2fd65d336f8a87d0a145d02b0577fb61d72a
format: 2
version: 4
parent: 3
created: "2027-01-10T08:16:56+00:00"
action: "add-class"
content: {
    "change": {
      "classes": [
        "stretch"
      ],
      "removed": [],
      "experts": [
        1
      ],
      "restored": null,
      "scores": {
        "overall": {
          "clips": 12,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        },
        "taught": [
          {
            "name": "stretch",
            "score": {
              "clips": 4,
              "accuracy": 1.0,
              "known": 1.0,
              "found": 1.0
            },
            "before": {
              "clips": 0,
              "accuracy": null,
              "known": null,
              "found": null
            },
            "confused_with": []
          }
        ],
        "old_before": {
          "clips": 8,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        },
        "old_after": {
          "clips": 8,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        }
      },
      "seed": 0,
      "device": "cpu",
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
          "version": 3,
          "weights": "8477d6f670a4a420f30e184cd99ed9bb07467dd6ae56e83017c6ad743a686d28",
          "classes": [
            "(background)",
            "bow",
            "clap"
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
      "arbiter": "1b5fc883220518a8275174c4cd19233a5e7f658fe2c069d9e5885280731352f9",
      "open_set": "30db7a26393b8db380974d2c99af93c7afcc8fe71b2e05021f73f65ab10550cc",
      "detector": "465f4eab0ebc543a3e19c4d2b2758015860cfd082dff4ea40fd51bbc50a7106a",
      "gaps": {
        "frames": 795,
        "index": "89178bd60f9f6ce547f420734a24c8033f45757c240c862d4fe269e69c445a14",
        "shards": [
          "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460",
          "67836bc74b562603922473ea384b3be626d6007ef74cac55d4660e3ec2e5882e"
        ]
      },
      "answers": "ccd8b7339ba4e43d81ff7b88f92b7da4d53db96ec1539816c2589aa689313874",
      "retired": "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
      "place": 0,
      "thresholds": {}
    }
  }
blobs: [
    "1b5fc883220518a8275174c4cd19233a5e7f658fe2c069d9e5885280731352f9",
    "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
    "305e8af17a8c8df3f9b98069b50a18255c5f4b2967bd022db25cd9aeb1789d29",
    "30db7a26393b8db380974d2c99af93c7afcc8fe71b2e05021f73f65ab10550cc",
    "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
    "392880560121141ee49be9bff19ea0814e1f579404d4282cffd81f215591529c",
    "3a13d4fa2b1be5d5d44bc57214a23ddea429975c511633a3ab6ea45cfd4ab499",
    "465f4eab0ebc543a3e19c4d2b2758015860cfd082dff4ea40fd51bbc50a7106a",
    "4fa783e587139fd0c2083c06f37a726d7660f242e9668d5b4a8f584cbe67e1e9",
    "67836bc74b562603922473ea384b3be626d6007ef74cac55d4660e3ec2e5882e",
    "6886c0761527808ca21f9aad74fad574e0726c19c66290b9a8a6111c4fb90588",
    "8477d6f670a4a420f30e184cd99ed9bb07467dd6ae56e83017c6ad743a686d28",
    "89178bd60f9f6ce547f420734a24c8033f45757c240c862d4fe269e69c445a14",
    "8c298aee77e4d5249677acdf2a2c9dd040992302d4f7a02b1a0512e898d8164d",
    "9444b2d82a979c41a7bdd857942e16e668b400d982d4e611de4267a34389366b",
    "960021085684458b3266c89750738e1fa35efb526359aada9e5246d12cf95541",
    "969b4af448aa8d65114921c3a942d43f26c86757353c8ce8d6eaa3afd0c6b331",
    "a6a11820f5c2e4d0f220abb5ac4266bc9f9097de696ec351076457b94b8ca9b5",
    "c7947a8765221ab7ce40afc96d9848fa6db258838b48adf47455176f160ac9ac",
    "c7b8fe106ed05fd68e7a1dcaaa73eb02043e98d6fdaf35048942cf3fb95d2c1e",
    "ccd8b7339ba4e43d81ff7b88f92b7da4d53db96ec1539816c2589aa689313874",
    "d3ab00b01c96e12b3452621eea9db41dc927ea8d7fc6745bb8066004cb007e9f",
    "d3faac7a13d44de8663494d1e2414afe92694060df439e7aa3cc0723d2970a10",
    "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460",
    "f3059ce812fdddfc65125d0c88e71f7e3c84a20111f9adbeb8ff9f0830966248"
  ]
