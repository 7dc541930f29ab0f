find_package(OpenSSL REQUIRED COMPONENTS Crypto)

bridle_library(cluster_setup
  certificates.cpp
  servers.cpp
  settings_texts.cpp
  setup.cpp
  site_folder.cpp
  USES base OpenSSL::Crypto)
