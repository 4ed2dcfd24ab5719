graphs:
  - graph_name: g
    input_tensors:
    - tensor_name: x
      id: 1
      datatype: QNN_DATATYPE_FLOAT_32
      dimensions: [18446744073709551615,3]
