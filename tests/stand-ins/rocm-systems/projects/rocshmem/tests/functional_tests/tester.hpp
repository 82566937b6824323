// PingPongTestType = 31,
  X(WGGet,        24)
  X(WGGetNBI,     25)
  X(WGPut,        26)
  X(WAVEPutNBI,   31)
  PingPongTestType = 12,
