# Gives the targets Bridle::bridle, Bridle::lrm and Bridle::pcs, and in Bridle_FORTRAN_MODULE the source file
# that a Fortran program adds to its own.
include(${CMAKE_CURRENT_LIST_DIR}/BridleTargets.cmake)
get_target_property(Bridle_INCLUDE_DIR Bridle::bridle INTERFACE_INCLUDE_DIRECTORIES)
set(Bridle_FORTRAN_MODULE ${Bridle_INCLUDE_DIR}/bridle.f90)
