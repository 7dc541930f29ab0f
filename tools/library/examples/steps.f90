! Takes steps until Bridle warns of a stop 30 seconds ahead.
!
!   gfortran $(pkg-config --variable=fortran_module bridle) steps.f90 $(pkg-config --libs bridle) -o steps
!   bridle run --cpu-time 35s -- ./steps
program steps
  use bridle
  implicit none
  type(bridle_status) :: job
  integer :: warning, cause

  warning = bridle_warn_descriptor(30d0, bridle_no_memory)
  if (warning < 0) error stop 'no warning will come'
  do
    cause = bridle_read_cause(warning)
    if (cause /= bridle_cause_none) exit
    ! One step of the work goes here.
  end do

  if (cause == bridle_cause_time) print '(a)', 'warned of: time'
  if (bridle_get_status(job) == 0) print '(a, f0.1, a)', 'saving with ', job%seconds_left, ' s left'
end program
