#!/bin/bash
set -eu
cat >heat.f90 <<'END'
program heat
  integer :: step, i, spool
  integer(8) :: cells(100000) = 1, total, again
  open (newunit=spool, status="scratch", form="unformatted")
  open (10, file="records", access="direct", recl=8)
  write (10, rec=1) 0_8
  do step = 1, 25
    total = 0
    !$omp parallel do reduction(+:total)
    do i = 1, size(cells)
      cells(i) = mod(cells(i) * 31 + i, 1009_8)
      total = total + cells(i)
    end do
    read (10, rec=1) again
    write (10, rec=1) again + total
    flush (10)
    write (spool) total
    call execute_command_line("sleep 0.04")
  end do
  rewind (spool)
  read (spool) total
  read (10, rec=1) again
  print *, total, again
end program
END
gfortran -fopenmp -o heat heat.f90
OMP_NUM_THREADS=3 ./heat
