bridle_library(schedule
  balancer.cpp
  board.cpp
  gates.cpp
  packing.cpp
  schedule.cpp
  site_map.cpp
  tally.cpp
  timetable.cpp
  victims.cpp
  USES base policy)
