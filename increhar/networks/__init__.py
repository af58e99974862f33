"""The torch modules: normalisation, the skeleton graph, the ST-GCN and the detector's TCN."""
