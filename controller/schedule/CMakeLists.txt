bridle_library(schedule
  backfill.cpp
  balancer.cpp
  board.cpp
  books.cpp
  fair_share.cpp
  gates.cpp
  packing.cpp
  ranking.cpp
  rations.cpp
  reserved_nodes.cpp
  schedule.cpp
  site_map.cpp
  tally.cpp
  timetable.cpp
  victims.cpp
  windows.cpp
  USES base policy proto)
