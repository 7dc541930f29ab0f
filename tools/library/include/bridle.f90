! The calls of bridle.h for Fortran. Compile this file with your program, since a .mod file suits only the
! compiler that made it, and link with -lbridle. The manual is libbridle(3).
module bridle
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_int64_t, c_size_t, c_sizeof
  implicit none
  private :: c_char, c_double, c_int, c_int64_t, c_size_t, c_sizeof

  integer(c_int), parameter :: bridle_cause_none = 0
  integer(c_int), parameter :: bridle_cause_time = iachar('t')
  integer(c_int), parameter :: bridle_cause_memory = iachar('m')
  integer(c_int), parameter :: bridle_cause_preemption = iachar('p')
  integer(c_int), parameter :: bridle_cause_drain = iachar('d')
  integer(c_int64_t), parameter :: bridle_unlimited = huge(0_c_int64_t)
  integer(c_int64_t), parameter :: bridle_unknown = -1
  real(c_double), parameter :: bridle_no_lead = -1
  integer(c_int), parameter :: bridle_no_memory = 0

  type, bind(c) :: bridle_status
    character(kind=c_char) :: id(64)  ! ends at a null character
    integer(c_int64_t) :: restarts
    real(c_double) :: seconds_left, cpu_seconds_left, wall_seconds_left, stop_at
    integer(c_int64_t) :: stop_cause
    real(c_double) :: cpu_seconds, user_seconds, system_seconds, wall_seconds, suspended_seconds
    integer(c_int64_t) :: memory_bytes, peak_memory_bytes, swap_bytes
    real(c_double) :: memory_byte_seconds
    integer(c_int64_t) :: read_bytes, write_bytes
    real(c_double) :: cpu_seconds_limit, wall_seconds_limit, grace_seconds, cpus_limit
    integer(c_int64_t) :: memory_bytes_limit, swap_bytes_limit, pids_limit, io_rate_bytes_limit
  end type

  interface
    integer(c_int) function bridle_time_left(seconds) bind(c)
      import
      real(c_double), intent(out) :: seconds
    end function

    integer(c_int) function bridle_warn_signal(signal_number, lead_seconds, memory_percent) bind(c)
      import
      integer(c_int), value :: signal_number, memory_percent
      real(c_double), value :: lead_seconds
    end function

    integer(c_int) function bridle_cancel_signal() bind(c)
      import
    end function

    integer(c_int) function bridle_warn_descriptor(lead_seconds, memory_percent) bind(c)
      import
      real(c_double), value :: lead_seconds
      integer(c_int), value :: memory_percent
    end function

    integer(c_int) function bridle_cancel_descriptor() bind(c)
      import
    end function

    integer(c_int) function bridle_checkpoint(vacate) bind(c)
      import
      integer(c_int), value :: vacate
    end function

    integer(c_int) function bridle_checkpoint_done() bind(c)
      import
    end function

    integer(c_int) function bridle_read_cause(descriptor) bind(c)
      import
      integer(c_int), value :: descriptor
    end function

    integer(c_int) function bridle_warning_due(lead_seconds, memory_percent) bind(c)
      import
      real(c_double), value :: lead_seconds
      integer(c_int), value :: memory_percent
    end function
  end interface

contains

  integer(c_int) function bridle_get_status(status)
    type(bridle_status), intent(out) :: status
    interface
      integer(c_int) function get_status(status, size) bind(c, name='bridle_get_status')
        import
        type(bridle_status), intent(out) :: status
        integer(c_size_t), value :: size
      end function
    end interface
    bridle_get_status = get_status(status, c_sizeof(status))
  end function

end module
