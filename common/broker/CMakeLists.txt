pkg_check_modules(nats REQUIRED IMPORTED_TARGET libnats)
bridle_library(broker broker.cpp USES proto runtime PkgConfig::nats)
