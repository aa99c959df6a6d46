# words for ids, and no list of nodes
graph [
  edge [ source a target b value 2 ]
  edge [ source b target "c &amp; d" value 3 graphics [ width 1 ] ]
]
