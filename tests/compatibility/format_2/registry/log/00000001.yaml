checksum: ef4b4ec5b4bad79ed3f1d7df6d0b0a31335a155061e4bc726b2685255efca009
format: 2
version: 1
parent: null
created: "2027-01-10T08:16:29+00:00"
action: "init"
content: {
    "change": {
      "classes": [
        "bow",
        "clap",
        "wave"
      ],
      "removed": [],
      "experts": [
        0,
        1
      ],
      "restored": null,
      "scores": {
        "overall": {
          "clips": 6,
          "accuracy": 1.0,
          "known": 1.0,
          "found": 1.0
        },
        "taught": [],
        "old_before": {
          "clips": 0,
          "accuracy": null,
          "known": null,
          "found": null
        },
        "old_after": {
          "clips": 0,
          "accuracy": null,
          "known": null,
          "found": null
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
        }
      ],
      "encoder": "a6a11820f5c2e4d0f220abb5ac4266bc9f9097de696ec351076457b94b8ca9b5",
      "clusters": "305e8af17a8c8df3f9b98069b50a18255c5f4b2967bd022db25cd9aeb1789d29",
      "cluster_count": 2,
      "experts": {
        "0": {
          "version": 1,
          "weights": "a62efa4b04addc8434ce78209bb800e93d58140177685e96c41cf57b1d543b44",
          "classes": [
            "bow",
            "clap"
          ]
        },
        "1": {
          "version": 1,
          "weights": "bb6d3557396aa0a9045c9b648f2081b4bd34f66729fa6e2bda8e295d68df69c6",
          "classes": [
            "wave"
          ]
        }
      },
      "arbiter": "e5b9ee4afb6c59babe2c551bb01b4dc92d8d3a78051918faccd9701d28ccbb51",
      "open_set": "a9f4bc072ba5aeb962f7112020e9d202194186895eae0b9eaa2eac43f9c68ab4",
      "detector": "e93b7178d50a6121514c4e50c2adb7fc314f3e2c3396e18d105da0750768d8c5",
      "gaps": {
        "frames": 700,
        "index": "478a4d5d31372f44f7245c03beb29b02148fea69d9902a52ef771ef876c6dca1",
        "shards": [
          "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460"
        ]
      },
      "answers": "f25c7551442c20872caddc2f668991d75e750383d0a1dad62de9c6ebd0a524e8",
      "retired": "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
      "place": 0,
      "thresholds": {}
    }
  }
blobs: [
    "201dd8bff7c79af3770cd01af4c8c4be0fbb89ee84aaa8ec6136e120fc01f802",
    "305e8af17a8c8df3f9b98069b50a18255c5f4b2967bd022db25cd9aeb1789d29",
    "3797462b46287e26e321f01207f17fe82253f7f233bf589d5054870887010c70",
    "478a4d5d31372f44f7245c03beb29b02148fea69d9902a52ef771ef876c6dca1",
    "6886c0761527808ca21f9aad74fad574e0726c19c66290b9a8a6111c4fb90588",
    "8c298aee77e4d5249677acdf2a2c9dd040992302d4f7a02b1a0512e898d8164d",
    "969b4af448aa8d65114921c3a942d43f26c86757353c8ce8d6eaa3afd0c6b331",
    "a62efa4b04addc8434ce78209bb800e93d58140177685e96c41cf57b1d543b44",
    "a6a11820f5c2e4d0f220abb5ac4266bc9f9097de696ec351076457b94b8ca9b5",
    "a9f4bc072ba5aeb962f7112020e9d202194186895eae0b9eaa2eac43f9c68ab4",
    "bb6d3557396aa0a9045c9b648f2081b4bd34f66729fa6e2bda8e295d68df69c6",
    "c7b8fe106ed05fd68e7a1dcaaa73eb02043e98d6fdaf35048942cf3fb95d2c1e",
    "d3ab00b01c96e12b3452621eea9db41dc927ea8d7fc6745bb8066004cb007e9f",
    "d9d6240b1d691336c55ce56f811eb7265c694a6916ace7cc9564432c72453460",
    "e5b9ee4afb6c59babe2c551bb01b4dc92d8d3a78051918faccd9701d28ccbb51",
    "e93b7178d50a6121514c4e50c2adb7fc314f3e2c3396e18d105da0750768d8c5",
    "f25c7551442c20872caddc2f668991d75e750383d0a1dad62de9c6ebd0a524e8",
    "f3059ce812fdddfc65125d0c88e71f7e3c84a20111f9adbeb8ff9f0830966248"
  ]
